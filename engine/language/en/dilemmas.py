"""A hint that a message deserves some thought before it is answered."""

import re

_WEIGHTY = re.compile(
    r"(?i)\b(?:should (?:i|we)(?! (?:have|eat|cook|wear|watch|read)\b)|what would you do|pros and cons|trade-?offs?"
    r"|help me (?:decide|choose|work out|figure out)|dilemma|i(?:['’]?m| am) torn|(?:any|your|need|some) advice"
    r"|don['’]?t know (?:what to do|whether|if i)|riddle|puzzle|step by step|think (?:carefully|hard|it through)"
    r"|i(?:['’]?m| am| feel) (?:so |really |very )?(?:scared|afraid|worried|anxious|lonely|hopeless|depressed|ashamed)"
    r"|my (?:\w+ ){1,3}died|passed away|broke up with me|(?:got|been|was) (?:fired|dumped|diagnosed)|lost my job"
    r"|(?:kill|hurt|harm)(?:ing)? myself|want to die|suicid\w+|end my life)\b"
)


def is_weighty(text: str) -> bool:
    """Return True if the text asks for advice, poses a puzzle or shows distress."""
    return bool(_WEIGHTY.search(text))
