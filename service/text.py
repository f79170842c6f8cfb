"""Users' text, made safe to show."""

import re

_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """On one line, and without the characters that steer a terminal."""
    return _CONTROLS.sub(" ", text)


def without_credentials(place: str) -> str:
    """A URI without its user, password and query. A path stays as it is."""
    return re.sub(r"(?<=://)[^?]*@|\?.*", "", place) if "://" in place else place
