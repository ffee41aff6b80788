"""Builds the wheel and the source package, as PEP 517 describes, with the standard library only.

The extension links the libam that pkg-config finds. Without one, libam and amrun are built from
this tree and go into the wheel.
"""
from __future__ import annotations

import base64
import hashlib
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BINDING = ROOT / "bindings/python"
VERSION = re.findall(r"AC_INIT\(\[libam\], \[(.*?)\]", (ROOT / "configure.ac").read_text())[0]
METADATA = f"""Metadata-Version: 2.1
Name: libam
Version: {VERSION}
Summary: Active messages: remote calls, one-sided access and collectives
Requires-Python: >=3.9
Provides-Extra: arrays
Requires-Dist: numpy; extra == "arrays"
"""
PACKAGES = ("gcc make autoconf automake libtool pkg-config python3-dev liburcu-dev libhwloc-dev "
            "libjansson-dev")
CORES = len(os.sched_getaffinity(0))


def run(*command: str | Path, directory: Path | None = None) -> None:
    try:
        subprocess.run(command, cwd=directory, check=True)
    except (OSError, subprocess.CalledProcessError) as failure:
        sys.exit(f"libam: {failure}\nOn Debian, the build needs these packages: {PACKAGES}")


def output_of(*command: str | Path) -> str | None:
    if not shutil.which(command[0]):
        return None
    done = subprocess.run(command, capture_output=True, text=True)
    return None if done.returncode else done.stdout


def source_files() -> list[Path]:
    if (ROOT / ".git").exists() and (listed := output_of(
            "git", "-C", ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard")):
        return [Path(name) for name in listed.split("\0") if (ROOT / name).is_file()]
    found = []
    for folder, inner, names in os.walk(ROOT):
        here = Path(folder)
        inner[:] = [name for name in inner if name not in (".git", "__pycache__", "autom4te.cache")
                    and not (here / name / "config.status").exists()
                    and not (here / name / "pyvenv.cfg").exists()]
        found += [(here / name).relative_to(ROOT) for name in names if name != "PKG-INFO"]
    return found


def build_library(scratch: Path) -> tuple[list[str], dict[str, Path]]:
    """Returns the flags that use it, and the files that it adds to the wheel."""
    tree = scratch / "libam"
    for name in source_files():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(ROOT / name, tree / name)
    if not (tree / "configure").exists():
        run("autoreconf", "-i", directory=tree)
    if (tree / "config.status").exists():  # the original was built in place
        run("make", "distclean", directory=tree)
    unused = ["blas", "scotch", "mpi", "scalapack", "criterion", "python"]
    run("./configure", "--disable-static", "--disable-dependency-tracking",
        *(f"--without-{name}" for name in unused), directory=tree)
    run("make", f"-j{CORES}", "libam.la", "amrun", directory=tree)
    [library] = (tree / ".libs").glob("libam.so.?")
    return ([f"-I{tree}", f"-L{library.parent}", "-Wl,-rpath,$ORIGIN", "-lam"],
            {f"libam/{library.name}": library,
             f"libam-{VERSION}.data/scripts/amrun": tree / "amrun"})


def build_extension(scratch: Path, libam_flags: list[str]) -> Path:
    def setting(name: str, default: str = "") -> list[str]:
        return shlex.split(os.environ.get(name, default))

    compiler = [*setting("CC", "cc"), "-std=c11", "-O2", "-DNDEBUG", "-fPIC", "-fno-plt",
                "-fvisibility=hidden", *setting("CFLAGS")]
    includes = [flag for flag in libam_flags if flag.startswith("-I")]
    includes += [f"-I{sysconfig.get_path(name)}" for name in ("include", "platinclude")]

    def compile_one(source: Path) -> Path:
        made = scratch / f"{source.stem}.o"
        run(*compiler, *includes, *setting("CPPFLAGS"), "-c", source, "-o", made)
        return made

    with ThreadPoolExecutor(CORES) as pool:
        objects = list(pool.map(compile_one, sorted((BINDING / "core").glob("*.c"))))
    extension = scratch / f"_core{sysconfig.get_config_var('EXT_SUFFIX')}"
    run(*compiler, "-shared", *objects, "-o", extension, *setting("LDFLAGS"), *libam_flags)
    return extension


def wheel_tag() -> str:
    python = "cp{}{}".format(*sys.version_info)
    return f"{python}-{python}{sys.abiflags}-{re.sub('[-.]', '_', sysconfig.get_platform())}"


def write_wheel(path: Path, contents: dict[str, bytes]) -> None:
    info = f"libam-{VERSION}.dist-info"
    contents[f"{info}/METADATA"] = METADATA.encode()
    contents[f"{info}/LICENSE"] = (ROOT / "LICENSE").read_bytes()
    contents[f"{info}/WHEEL"] = ("Wheel-Version: 1.0\nGenerator: libam_backend\n"
                                 f"Root-Is-Purelib: false\nTag: {wheel_tag()}\n").encode()
    record = ""
    for name, data in contents.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        record += f"{name},sha256={digest},{len(data)}\n"
    contents[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in contents.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if data.startswith(b"\x7fELF") else 0o100644) << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)


def build_wheel(wheel_directory: str, config_settings: object = None,
                metadata_directory: object = None) -> str:
    name = f"libam-{VERSION}-{wheel_tag()}.whl"
    with tempfile.TemporaryDirectory() as scratch:
        found = output_of("pkg-config", "--cflags", "--libs", f"libam >= {VERSION}")
        flags, files = (shlex.split(found), {}) if found else build_library(Path(scratch))
        for file in [build_extension(Path(scratch), flags), *sorted(BINDING.glob("libam/*.*"))]:
            files[f"libam/{file.name}"] = file
        write_wheel(Path(wheel_directory, name),
                    {inside: file.read_bytes() for inside, file in files.items()})
    return name


def prepare_metadata_for_build_wheel(metadata_directory: str,
                                     config_settings: object = None) -> str:
    info = Path(metadata_directory, f"libam-{VERSION}.dist-info")
    info.mkdir()
    (info / "METADATA").write_text(METADATA)
    return info.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    top, files = f"libam-{VERSION}", source_files()
    with tarfile.open(Path(sdist_directory, f"{top}.tar.gz"), "w:gz") as package:
        for name in files:
            package.add(ROOT / name, f"{top}/{name}")
        entry = tarfile.TarInfo(f"{top}/PKG-INFO")
        entry.size = len(METADATA)
        package.addfile(entry, io.BytesIO(METADATA.encode()))
    return f"{top}.tar.gz"
