"""Two branches may begin with equal values, such as two ReLUs of one tensor. Values cannot tell those *twins* apart."""

from tb_onnx_names.comparison.matching import FILE_REACH, Matcher


def untangle_twins(matcher: Matcher) -> None:
    """Gives each twin the family of the file that leads on to the rest of its own branch."""
    model = matcher.model
    for name in reversed(model.in_order(matcher.choices)):
        if model.is_copy(name) or name not in matcher.starts:
            continue
        if (root := _better_family(matcher, name)) is None:
            continue
        for member in model.family(name):
            if pair := matcher.choices.get(member, {}).get(root):
                matcher.add(member, pair)


def _better_family(matcher: Matcher, name: str) -> str | None:
    """The root of the choice that leads to the next pairs of the branch, unless the present one does."""
    file, choices = matcher.file, matcher.choices[name]
    ends = _next_pairs(matcher, name)
    candidates = {member for root in choices for member in file.members[root]}
    leading = [file.root[each] for each in file.upstream(ends, candidates, FILE_REACH).border]
    present = file.root[matcher.pairs[name].tensor]
    is_misplaced = present in choices and present not in leading and present not in ends
    return leading[0] if leading and is_misplaced else None


def _next_pairs(matcher: Matcher, name: str) -> list[str]:
    """The roots of the file's families that hold the next paired tensors after `name`."""
    members = matcher.model.family(name)
    later = [each for each in matcher.model.downstream(members, matcher.pairs).border if each not in members]
    theirs = [matcher.pairs[each].tensor for each in later]
    return [matcher.file.root[tensor] for tensor in theirs if tensor in matcher.file]
