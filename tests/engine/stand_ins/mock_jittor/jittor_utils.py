import sys
from pathlib import Path

pool_size = 0


def get_version(compiler):
    return "(12.2.140)"


def process_jittor_source(device_type, translate):
    """Like the real one, it writes every file in place, at each import."""
    compiler = sys.modules["jittor.compiler"]
    folder = Path(compiler.cache_path, f"{device_type}_jittor")
    (folder / "src").mkdir(parents=True, exist_ok=True)
    for header in Path(compiler.jittor_path).glob("src/*.h"):
        (folder / "src" / header.name).write_text(translate(header.read_text(), header.name, {}))
    compiler.cc_flags = compiler.cc_flags.replace(compiler.jittor_path, str(folder))
    compiler.jittor_path = str(folder)
