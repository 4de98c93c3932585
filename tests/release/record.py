"""Record a release, so that the tests hold every later one to it.

    PYTHONPATH=RELEASE:. python -P -m tests.release.record 0.2

RELEASE is an unpacked copy of the released commit. First add a sample of each new class to ``samples.py``,
and copy the last release's ``specs`` into the new release's folder, with a spec for each new key.
This adds the release's interface to ``tests/released.txt``, and has the release write the rest of its folder.
"""

import sys

from tests.release import interface
from tests.release.stored import COMMANDS, FOLDER, INTERFACE, SCAN_FOLDER, TEXT, run, spec_commands

# A model with a gate and a norm, so that the four curvatures of a scan all differ.
_TINY = {"hidden_size": 6, "head_dim": 4, "num_attention_heads": 2, "num_key_value_heads": 1}
_TINY |= {"intermediate_size": 2, "moe_intermediate_size": 2, "num_experts": 2}


def write_files(release):
    from tests.models.zoo import save_small  # It imports PyTorch, and pytest imports this file without.

    for name in ("printed", "scans"):
        (release / name).mkdir(exist_ok=True)
    save_small("afmoe", release / "model", **_TINY)
    (release / "texts.txt").write_text("the cat sat\na dog ran far\n")
    run(release, *SCAN_FOLDER)
    run(release, "scan", "model", "--text", TEXT, *(f"-oscans/scan.{x}" for x in ("csv", "json", "npz")))
    for name, arguments in (spec_commands(release) | COMMANDS).items():
        (release / "printed" / f"{name}.json").write_text(run(release, *arguments, "--json"))


def extend_interface():
    facts = {fact for section in interface.SECTIONS for fact in interface.facts(section)}
    facts.update(INTERFACE.read_text(encoding="utf-8").splitlines())
    INTERFACE.write_text("".join(f"{fact}\n" for fact in sorted(facts)), encoding="utf-8")


if __name__ == "__main__":
    write_files(FOLDER / sys.argv[1])
    extend_interface()
