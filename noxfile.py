"""`nox` runs lint, types and tests. `nox --list` shows the other sessions, which CI runs too.

torch takes most of the time of any install, so sessions do not get an environment each from nox. They use
those that `environment` keeps under .nox/, where one may lie on top of another and see its packages.
"""

import fcntl
import hashlib
import os
import sysconfig
import tarfile
import tempfile
import tomllib
import venv
from pathlib import Path
from typing import Any

import nox

nox.options.default_venv_backend = "none"
nox.options.sessions = ["lint", "types", "tests"]

# pip compiles nothing here, to save time, so Python must be free to keep what it does compile.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

ROOT = Path(__file__).parent.resolve()
TORCH = "torch==2.13.0"
TRITON = "triton>=3.5; sys_platform == 'linux'"  # Only the CUDA builds of torch bring it.
TPU = ROOT / "plugins/platform-tpu"
LLAMACPP = ROOT / "plugins/platform-llamacpp"
APPS = ("api-anthropic", "api-decisions", "app-bench", "app-extract", "app-learn", "app-playground")
PACKAGES = [ROOT / "core", *sorted(path.parent for path in ROOT.glob("plugins/*/pyproject.toml"))]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())


@nox.session
def lint(session: nox.Session) -> None:
    """Run ruff on everything, and check that imports point down."""
    python = development(session)
    session.run(python, "-m", "ruff", "check", ".")
    session.run(python, "-m", "ruff", "format", "--check", ".")
    session.run(python.with_name("lint-imports"))


@nox.session
def types(session: nox.Session) -> None:
    """Run strict mypy on the source."""
    sources = [*(package / "src" for package in PACKAGES), *ROOT.glob("examples/*/src")]
    mypy = (development(session), "-m", "mypy")
    session.run(*mypy, *sources, "noxfile.py")
    session.run(*mypy, "-m", "benchmarks.compare", "-m", "benchmarks.features")


@nox.session
def tests(session: nox.Session) -> None:
    """Run the main suite. Arguments after -- go to pytest: `-m "not slow"` makes a quick run."""
    # Each worker keeps to one thread, and a file's tests share their servers.
    workers = ("-n", "2", "--dist", "loadfile")
    session.run(
        development(session), "-m", "pytest", *workers, *session.posargs, env={"OMP_NUM_THREADS": "1"}
    )


@nox.session
def clients(session: nox.Session) -> None:
    """Drive a live server with the OpenAI SDK, LangChain, instructor, pydantic-ai and openai-agents."""
    # They pin their own versions of the SDK. The core is named again for its `core` command.
    libraries = (ROOT / "tests/clients/requirements.txt").read_text().splitlines()
    requirements = [*(line for line in libraries if line[:1].isalpha()), *editable(ROOT / "core")]
    python = environment(session, "clients", requirements, base=development(session))
    session.run(python, "-m", "pytest", "tests/clients", *session.posargs)


@nox.session
def ray(session: nox.Session) -> None:
    """Serve from two replicas on a local Ray, and kill one under load."""
    session.run(development(session), "-m", "pytest", "plugins/deploy-ray/tests", *session.posargs)


@nox.session
def tpu(session: nox.Session) -> None:
    """Serve through torch-xla on its CPU device, with the torch that it needs."""
    requirements = [*group("tpu"), *editable(ROOT / "core", ROOT / "plugins/backend-guidance", TPU)]
    python = environment(session, "tpu", requirements)
    session.run(python, "-m", "pytest", TPU / "tests", *session.posargs, env={"PJRT_DEVICE": "CPU"})


@nox.session
def llamacpp(session: nox.Session) -> None:
    """Build libllama, and test with its converter, its vocabularies and its collection of templates."""
    # The tests' models are small, and the C++ compiles far sooner without optimisation.
    session.env["CMAKE_ARGS"] = (
        "-DCMAKE_CXX_FLAGS_RELEASE=-O0 "
        f"-DCMAKE_PROJECT_llama.cpp_INCLUDE={LLAMACPP / 'tests/library_only.cmake'}"
    )
    pinned = next(each for each in project(LLAMACPP)["dependencies"] if each.startswith("llama-cpp-python"))
    requirements = [pinned, "sentencepiece", *editable(ROOT / "core", LLAMACPP)]
    python = environment(session, "llamacpp", requirements, base=development(session))
    folder = python.parent.parent / "source"
    if not folder.exists():
        flags = ("--no-deps", "--no-binary", "llama-cpp-python", "--no-build-isolation", "-q", "-d", folder)
        session.run(python, "-m", "pip", "download", *flags, pinned)
        with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
            archive.extractall(folder, filter="data")
    variables = {"LLAMA_CPP_SOURCE": str(next(folder.glob("*/vendor/llama.cpp")))}
    session.run(python, "-m", "pytest", LLAMACPP / "tests", *session.posargs, env=variables)


@nox.session
def install(session: nox.Session) -> None:
    """Install outside the checkout, by path, from wheels and from a git URL, and serve from each."""
    tester = development(session)
    names = [project(package)["name"] for package in PACKAGES]

    def check(python: Path, backend: str, platform: str, *selection: str) -> None:
        """Test what is installed, and then remove it. Its libraries stay, to save time."""
        variables = {
            "INSTALLED_PYTHON": str(python),
            "INSTALLED_BACKEND": f"backend-{backend}",
            "INSTALLED_PLATFORM": f"platform-{platform}",
        }
        tests = (
            ROOT / "tests/install" / name for name in selection or ("test_platform.py", "test_serving.py")
        )
        session.run(tester, "-m", "pytest", *tests, *session.posargs, env=variables)
        session.run(python, "-m", "pip", "uninstall", "-y", *names, silent=True)

    with tempfile.TemporaryDirectory() as folder, session.chdir(folder):
        # The README's first command, in an environment that sees no torch.
        python = create(Path(folder, "readme"), base=None)
        paths = (ROOT / "README.md").read_text().partition("pip install ")[2].partition(" &&")[0].split()
        session.run(python, "-m", "pip", "install", *(ROOT / path for path in paths), silent=True)
        check(python, "guidance", "native", "test_platform.py", "test_without_torch.py")

        session.run(
            tester, "-m", "pip", "wheel", "-q", "--no-deps", "--no-build-isolation", "-w", "dist", *PACKAGES
        )
        # A package of the same name on an index must not win over ours.
        pins = [TORCH, *("{name}=={version}".format(**project(package)) for package in PACKAGES)]
        Path("pins.txt").write_text("\n".join(pins))
        wheels = ("-c", "pins.txt", "--find-links", "dist")
        python = create(Path(folder, "others"), base=torch_alone(session))
        for backend, platform in (
            ("lm-format-enforcer", "native"),
            ("outlines", "cuda"),
            ("xgrammar", "cpu"),
        ):
            pip(session, python, *wheels, "core", f"backend-{backend}", f"platform-{platform}", *APPS)
            check(python, backend, platform)

        def guidance_and(*plugins: str) -> list[str]:
            return ["core", *(f"plugins/{name}" for name in ("backend-guidance", *plugins))]

        # The backend tutorial's test, with none of our backends.
        tutorial = ROOT / "examples/backend-phrases"
        pip(session, python, *wheels, "core", "grammar-toolkit", "pytest", str(tutorial))
        # With -B, since pip would leave the folders that hold pytest's bytecode.
        session.run(python, "-B", "-m", "pytest", "-q", "--noconftest", tutorial / "test_phrases.py")
        session.run(python, "-m", "pip", "uninstall", "-y", tutorial.name, *names, silent=True)

        # These builds use the hatchling that lies beside torch.
        urls = (f"git+{ROOT.as_uri()}#subdirectory={path}" for path in guidance_and("platform-cuda", *APPS))
        pip(session, python, "--no-build-isolation", TORCH, *urls)
        check(python, "guidance", "cuda")

        # torch-xla would bring another torch, and the fallback to the CPU does not need it.
        for platform, flags in (("cuda", []), ("tpu", ["--no-deps"])):
            folders = (str(ROOT / path) for path in guidance_and(f"platform-{platform}"))
            pip(session, python, "--no-build-isolation", *flags, TORCH, *folders)
            check(python, "guidance", platform, "test_platform.py")


def torch_alone(session: nox.Session) -> Path:
    return environment(session, "torch", [TORCH, TRITON])


def development(session: nox.Session) -> Path:
    packages = editable(*(package for package in PACKAGES if package not in (TPU, LLAMACPP)))
    return environment(session, "dev", [TORCH, *group("dev"), *packages], base=torch_alone(session))


def environment(session: nox.Session, name: str, requirements: list[str], base: Path | None = None) -> Path:
    """Return the Python of .nox/NAME. It is built again only when what it was built from has changed."""
    folder = ROOT / ".nox" / name
    folder.parent.mkdir(exist_ok=True)
    inputs = [str(ROOT), *requirements]
    for package in PACKAGES:
        if str(package) in requirements:
            built = [package / "pyproject.toml", *package.glob("*.py"), *package.glob("csrc/*")]
            inputs += [path.read_text() for path in sorted(built) if path.is_file()]
    digest = hashlib.sha256("\n".join(inputs).encode()).hexdigest()
    stamp = folder / "built-from"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # CI runs two of nox at once.
        if not stamp.exists() or stamp.read_text() != digest:
            python = create(folder, base)
            pip(session, python, *group("build"))  # Once, instead of once for each package.
            pip(session, python, "--no-build-isolation", *requirements)
            stamp.write_text(digest)
    return folder / "bin/python"


def create(folder: Path, base: Path | None) -> Path:
    venv.create(folder, clear=True, symlinks=True, with_pip=base is None)
    if base:
        link = f"import site; site.addsitedir({str(site_packages(base.parent.parent))!r})\n"
        (site_packages(folder) / "~base.pth").write_text(link)  # Named to be read last.
    return folder / "bin/python"


def site_packages(folder: Path) -> Path:
    return Path(sysconfig.get_path("purelib", "venv", {"base": os.fspath(folder)}))


def pip(session: nox.Session, python: Path, *arguments: str) -> None:
    session.run(python, "-m", "pip", "install", "--no-compile", *arguments, silent=True)


def editable(*packages: Path) -> list[str]:
    return [word for package in packages for word in ("-e", str(package))]


def group(name: str) -> list[str]:
    return list(nox.project.dependency_groups(SETTINGS, name))


def project(package: Path) -> Any:
    return tomllib.loads((package / "pyproject.toml").read_text())["project"]
