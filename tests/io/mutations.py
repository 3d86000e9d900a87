"""Small damage to the bytes of a sound file, for fuzzing."""

from hypothesis import strategies as st

PIECES = [
    b"",
    b" ",
    b"\n",
    b",",
    b";",
    b'"',
    b"#",
    b"\0",
    b"\xff",
    b"-",
    b"nan",
    b"1e308",
    b"9" * 30,
]


@st.composite
def damaged(draw, content):
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(content)))
        cut = draw(st.sampled_from([0, 1, 1, 5, len(content)]))
        piece = draw(st.sampled_from(PIECES) | st.binary(max_size=2))
        content = content[:start] + piece + content[start + cut :]
    return content
