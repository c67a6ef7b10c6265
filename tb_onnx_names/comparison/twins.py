"""Two branches may begin with equal values, such as two ReLUs of one tensor. Values cannot tell those *twins* apart."""

from tb_onnx_names.comparison.matching import FILE_REACH, Matcher


def untangle_twins(matcher: Matcher) -> None:
    """Gives each the family of the file that leads on to the rest of its own branch."""
    model, file = matcher.model, matcher.file
    for name in reversed(model.in_order(matcher.choices)):
        choices, members = matcher.choices[name], model.family(name)
        if model.is_copy(name) or name not in matcher.starts:
            continue
        later = [each for each in model.downstream(members, matcher.pairs).border if each not in members]
        candidates = {member for root in choices for member in file.members[root]}
        ends = [file.root[matcher.pairs[each].tensor] for each in later if matcher.pairs[each].tensor in file]
        leading = [file.root[each] for each in file.upstream(ends, candidates, FILE_REACH).border]
        current = file.root[matcher.pairs[name].tensor]
        if leading and current in choices and current not in (*leading, *ends):
            for member in members:
                if pair := matcher.choices.get(member, {}).get(leading[0]):
                    matcher.add(member, pair)
