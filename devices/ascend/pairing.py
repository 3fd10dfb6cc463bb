"""Which torch and CANN a torch_npu release goes with. A pair that is not here is unknown, not bad."""

import re

# For each torch: the CANN release that Huawei recommends for torch_npu <torch>.post<N>, by N (0 is no suffix).
_CANN_BY_POST = {
    "2.1.0": {
        0: "7.0.0",
        3: "8.0.RC1",
        6: "8.0.RC2",
        8: "8.0.RC3",
        10: "8.0.0",
        12: "8.1.RC1",
        13: "8.2.RC1",
        17: "8.3.RC1",
    },
    "2.2.0": {0: "8.0.RC1", 2: "8.0.RC2"},
    "2.3.1": {0: "8.0.RC2", 2: "8.0.RC3", 4: "8.0.0", 6: "8.1.RC1"},
    "2.4.0": {0: "8.0.RC3", 2: "8.0.0", 4: "8.1.RC1"},
    "2.5.1": {0: "8.1.RC1", 1: "8.2.RC1"},
    "2.6.0": {0: "8.2.RC1", 3: "8.3.RC1", 5: "8.5.0"},
    "2.7.1": {0: "8.3.RC1", 2: "8.5.0", 4: "9.0.0", 8: "9.1.0"},
    "2.8.0": {0: "8.3.RC1", 2: "8.5.0", 4: "9.0.0"},
    "2.9.0": {0: "8.5.0", 2: "9.0.0", 6: "9.1.0"},
    "2.10.0": {4: "9.1.0"},
    "2.11.0": {0: "9.1.0"},
    "2.12.0": {0: "9.1.0"},
}


def recommended_cann(torch_npu: str) -> str | None:
    release = re.fullmatch(r"(\d+\.\d+\.\d+)(?:\.post(\d+))?(?:\+.*)?", torch_npu)
    return _CANN_BY_POST.get(release[1], {}).get(int(release[2] or 0)) if release else None


def review(torch_npu: str, torch: str | None, cann: str | None) -> list[str]:
    problems = []
    needed, installed = _torch_release(torch_npu), _torch_release(torch or "")
    if needed and (torch is None or installed not in ("", needed)):
        problems.append(
            f"torch is {torch or 'missing'}, but torch_npu {torch_npu} needs torch=={needed}. Install that."
        )
    recommended = recommended_cann(torch_npu)
    if cann and recommended and not cann.upper().startswith(recommended):
        suited = [post for post, release in _CANN_BY_POST[needed].items() if cann.upper().startswith(release)]
        other = f", or install torch_npu=={needed}.post{suited[0]}".removesuffix(".post0") if suited else ""
        problems.append(
            f"torch_npu {torch_npu} is released for CANN {recommended}; whether it works on CANN {cann} is unknown. "
            f"If it does not start, use CANN {recommended}{other}."
        )
    return problems


def _torch_release(version: str) -> str:
    release = re.match(r"\d+\.\d+\.\d+", version)
    return release[0] if release else ""
