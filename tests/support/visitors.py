import random

from support.client import encode_request

_HTML = "text/html,application/xhtml+xml,application/xml;q=0.9,"
_NAVIGATION = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "document"}
_OPTIONAL_COOKIES = ["_fbp", "csrftoken", "_hjSessionUser_1"]
_BROWSERS = [
    {"User-Agent": "Mozilla/5.0 Chrome/131.0", "Accept": _HTML + "image/avif,image/webp,*/*;q=0.8",
     **_NAVIGATION, "Sec-Fetch-User": "?1", "Accept-Encoding": "gzip, deflate, br, zstd",
     "Accept-Language": "en-US,en;q=0.9"},
    {"User-Agent": "Mozilla/5.0 Firefox/125.0", "Accept": _HTML + "*/*;q=0.8", "Accept-Language": "en-US,en;q=0.5",
     "Accept-Encoding": "gzip, deflate, br", **_NAVIGATION},
    {"Accept": _HTML + "*/*;q=0.8", "User-Agent": "Mozilla/5.0 Safari/605.1", "Accept-Language": "de-DE,de;q=0.9",
     "Accept-Encoding": "gzip, deflate"},
]


def encode_visit(index: int, target: str = "/", cookie: str = "") -> bytes:
    """A browser's request. Each tracking value contains `v<index>v`; odd indexes have campaign parameters."""
    generator = random.Random(index)
    marker = f"v{index}v"
    cookies = [f"_ga=GA1.1.{marker}", f"_ga_ABC123=GS1.1.{marker}"]
    cookies += [f"{name}={marker}" for name in generator.sample(_OPTIONAL_COOKIES, index % 4)]
    cookies += [cookie] if cookie else []
    generator.shuffle(cookies)
    path, _, query = target.partition("?")
    parameters = [query] if query else []
    parameters += [f"utm_source={marker}", f"fbclid={marker}"] if index % 2 else []
    generator.shuffle(parameters)
    return encode_request("GET", f"{path}?{'&'.join(parameters)}" if parameters else path,
                          {**_BROWSERS[index % len(_BROWSERS)], "Cookie": "; ".join(cookies)})
