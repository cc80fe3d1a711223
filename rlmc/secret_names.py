"""The names under which secrets are kept. Whatever hides one or holds it back goes by these."""

import re

_ENDINGS = r"key|token|secret|password|credentials?|auth(?:orization)?|cookie|\bsig"

SECRET_NAME = re.compile(rf"(?:{_ENDINGS})$", re.IGNORECASE)
"""Of an environment variable, a model's setting or a header."""

SECRET_PARAMETER = re.compile(rf"(?:{_ENDINGS})\b|pass|pwd|token|secret|odbc", re.IGNORECASE)
"""Of a URL's parameter. Database drivers have more spellings, but elsewhere PWD is a folder."""
