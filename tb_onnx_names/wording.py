"""Messages name the command's flags. The tab and `Callback` have none, and put their own words in those places."""

import re
from collections.abc import Mapping

# An apostrophe inside a word neither opens nor closes a quotation.
_QUOTED = r"(?<!\w)'.*?'(?!\w)|`[^`]+`"


def reword(message: str, words: Mapping[str, str]) -> str:
    """Replaces each key of `words`: a flag, or a phrase around one, of which the longest that fits is taken.

    What stands in single quotes is the user's own text, and what stands in backticks is code. Both stay as they are.
    """
    if not words:
        return message
    phrases = "|".join(re.escape(phrase) for phrase in sorted(words, key=len, reverse=True))
    pattern = rf"{_QUOTED}|(?<![\w-])(?:{phrases})(?![\w-])"
    return re.sub(pattern, lambda match: words.get(match[0], match[0]), message, flags=re.DOTALL)
