"""Times diagnosis of a case's output, and `opfarm triage` from start to exit. Run: python benchmarks/triage.py"""

import base64
import random
import tempfile
import timeit
from collections.abc import Iterator
from pathlib import Path

from commands import TRACEBACK, Command, best

from opfarm.diagnosis import diagnose, registry
from opfarm.diagnosis.log import keyword

SIZE = 100_000_000
FAILURE = "RuntimeError: CUDA error: an illegal memory access was encountered\n"


def large_logs() -> Iterator[tuple[str, str]]:
    """Named pieces, each to be repeated up to SIZE."""
    steps = "".join(f"[rank{step % 8}]: step {step} loss {1 / step:.6f} lr 3e-4\n" for step in range(1, 20_000))
    patterns = [pattern for signature in registry.signatures() for pattern in signature.patterns]
    harmless = [word for word in dict.fromkeys(map(keyword, patterns)) if not diagnose(word + "~")]
    near_matches = [word + "~" for word in harmless] + [keyword(pattern)[:-1] + "~" for pattern in patterns]
    yield "training steps", steps
    yield "coloured, CRLF, Chinese", steps.replace("loss", "\x1b[32m损失\x1b[0m").replace("\n", "\r\n")
    yield "one line of base64", base64.b64encode(random.Random(0).randbytes(1 << 20)).decode()
    yield "near-matches of every pattern", "\n".join(near_matches) + "\n"
    yield "the same on one line", " ".join(near_matches)
    yield "one line of 'Error: '", "Error: "


def main() -> None:
    text = TRACEBACK + FAILURE
    seconds = min(timeit.repeat(lambda: diagnose(text), number=100, repeat=5)) / 100
    print(f"diagnose, {len(text)} bytes: {seconds * 1000:.2f} ms")
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        command = Command(["opfarm", "triage", "--json", log], Path(folder), says='"outcome": "crash"')
        log.write_text(text)
        print(f"opfarm triage, {'the same text':<38}{best(command.once)}")
        for name, text in large_logs():
            piece = text.encode()
            half = piece * (SIZE // 2 // len(piece) + 1)
            log.write_bytes(half + b"\n" + FAILURE.encode() + half)
            print(f"opfarm triage, 100 MB, {name:<30}{command.once()}", flush=True)


if __name__ == "__main__":
    main()
