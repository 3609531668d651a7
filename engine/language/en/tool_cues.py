"""The `cue` of each built-in tool: a pattern for the messages that probably need it. Case is ignored."""

ROLL_DICE = (
    r"\b\d*d(?:\d+|%)"
    r"|\b(?:roll|throw|toss|flip)\b.{0,40}\b(?:die|dice|coin|initiative|check|save|attack|for|again)\b"
)
SEARCH_MEMORY = (
    r"\b(?:search|dig|look|go|check|comb)\b.{0,30}\b(?:memor(?:y|ies)|history|(?:old|past|earlier|our) "
    r"(?:chats?|conversations?|messages))\b|\bthink back\b|\beverything (?:you know|i|we)\b"
)
OPEN_SOURCES = (
    r"\b(?:exact words|word for word|verbatim|original messages?|m\d+)\b"
    r"|\bbehind th\w+ (?:summary|fact)"
)
REMEMBER = (
    r"(?:^|[.!,] |please )(?:remember|memori[sz]e|note|don['’]?t forget)\b(?! when| to\b)"
    r"|\b(?:make a note|(?:keep|bear) in mind|(?:write|jot|note) (?:\w+ )?down)\b"
)
DRAW_PICTURE = (
    r"\b(?:draw|paint|sketch|illustrate)\b"
    r"|\b(?:make|generate|create|show|give|want)\b.{0,30}\b(?:picture|image|portrait|drawing|logo|illustration)\b"
)
SET_REMINDER = (
    r"\b(?:remind|ping|nudge|wake|alert) (?:me|us)\b(?! (?:what|who|how|why|where|of what))"
    r"|\b(?:set|add|make|create|put|schedule)\b.{0,40}\b(?:reminder|timer|alarm|calendar)\b|let me forget"
)
READ_CALENDAR = (
    r"\b(?:my|any|which|what) (?:\w+ )?(?:calendar|agenda|schedule|reminders|appointments)\b"
    r"|\bam i (?:free|busy)\b|\bdo i have (?:on|anything|planned|coming)\b"
)
CANCEL_REMINDER = r"\b(?:cancel|delete|remove|drop|stop|scrap|forget|turn off)\b.{0,50}\b(?:remind\w*|timer|alarm)\b"
SPEAK = r"\b(?:aloud|out loud|voice (?:message|note)|your voice|pronounce|as (?:audio|speech))\b"
GET_WEATHER = (
    r"\b(?:weather|forecast|umbrella"
    r"|(?:will|is|does) it (?:\w+ ){0,3}(?:rain|snow|sunny|cold|hot|warm|windy)\w*"
    r"|how (?:hot|cold|warm|windy) (?:is|will) it|temperature (?:in|outside))\b"
)
WEB_SEARCH = (
    r"\b(?:google|look (?:\w+ )?up|online|on the (?:web|internet)|search (?:the|for)|find out"
    r"|latest|news|headlines)\b"
)
READ_PAGE = r"https?://|\bwww\.|\b(?:open|read|check|summari[sz]e)\b.{0,20}\b(?:link|url|website)\b"
RUN_PYTHON = (
    r"(?<![\dd])\d++\s*(?:[+*×÷^%]|[x/-]\s|times\b|plus\b|minus\b|divided|percent|squared|to the power)"  # not 2d6+3
    r"|\bhow many (?:days|weeks"
    r"|hours|seconds|letters|words|times|\w+s are (?:there )?in)\b|\b(?:calculat\w+|compute|convert|multiply|divide"
    r"|python|square root|factorial|primes?|fibonacci|average|median|sum of|plot|chart|histogram|day of the week)\b"
)
RUN_PYTHON_ON_TABLES = RUN_PYTHON + r"|\b(?:total|sum|mean|rows?|columns?|most|highest|lowest|largest|count)\b"
RUN_PASTED_CODE = r"\b(?:run|execute|output|prints?)\b"
SAVE_SKILL = (
    r"\b(?:learn|save|keep|store|new|teach\w*|make|create|add|remember|update|as an?)\b"
    r".{0,40}\b(?:skill|workflow|routine)\b"
    r"|\b(?:whenever|from now on,? when) i (?:say|ask)\b|\blearn (?:this|how to)\b"
)
