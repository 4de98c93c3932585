"""Tests that need TeX or PyTorch are skipped where those are missing. In CI a skip is a failure."""

import importlib.util
import os
import shutil

import pytest

IN_CI = bool(os.environ.get("CI"))
_MODEL_LIBRARIES = ("torch", "transformers", "distributed", "ml_dtypes", "pandas")
MISSING = {
    "tex": not all(map(shutil.which, ("pdflatex", "latexmk", "pdftotext"))),
    "models": not all(map(importlib.util.find_spec, _MODEL_LIBRARIES)),
}
_IMPORT_TORCH = [
    "geomattn/experiments", "geomattn/models", "tests/experiments", "tests/models",
    "tests/cli/test_experiment.py", "tests/cli/test_scan.py",
]  # fmt: skip


@pytest.fixture(autouse=True, scope="session")
def _temporary_code_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GEOMATTN_CACHE", str(tmp_path_factory.mktemp("code")))
        yield


def _leaves_out_models(config):
    return MISSING["models"] and (not IN_CI or "not models" in config.option.markexpr)


def pytest_ignore_collect(collection_path, config):
    needs_torch = any(collection_path == config.rootpath / path for path in _IMPORT_TORCH)
    return (needs_torch and _leaves_out_models(config)) or None


def pytest_terminal_summary(terminalreporter, config):
    if _leaves_out_models(config):
        terminalreporter.write_line('Trained models were not tested: pip install ".[dev]" adds them.')


def pytest_runtest_setup(item):
    for marker, missing in MISSING.items():
        if missing and item.get_closest_marker(marker):
            pytest.skip(f"needs {marker}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _without_skips((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _without_skips((yield))


def _without_skips(report):
    if IN_CI and report.skipped:
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report
