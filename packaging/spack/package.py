"""A Spack recipe for libam. UNTRIED: Spack has never run it. See docs/install.md."""

from typing import List

from spack_repo.builtin.build_systems.autotools import AutotoolsPackage

from spack.package import depends_on, license, variant, version


class Libam(AutotoolsPackage):
    """Active messages over shared memory, UCX, verbs and libfabric."""

    # libam has no download site, so "spack dev-build" takes the source from the current directory.
    manual_download = True

    license("BSD-3-Clause")

    version("0.3.0")

    variant("ucx", default=True, description="The ucx transport")
    variant("verbs", default=True, description="The verbs transport")
    variant("ofi", default=True, description="The ofi transport")
    variant("pmix", default=True, description="Start under PMIx launchers")
    variant("blas", default=True, description="Build am-matmul")
    variant("fftw", default=True, description="Build am-fft")
    variant("scotch", default=True, description="Place ranks with Scotch")
    variant("mpi", default=False, description="Build am-bench's twin for Open MPI or MPICH")

    depends_on("c", type="build")
    for tool in ("autoconf", "automake", "libtool", "m4", "pkgconfig"):
        depends_on(tool, type="build")
    depends_on("userspace-rcu@0.11:")
    depends_on("hwloc@2:")
    depends_on("jansson@2.13:")
    depends_on("ucx@1.13:", when="+ucx")
    # Between hosts libam prefers ucx to verbs, and Spack's default UCX has no RDMA.
    depends_on("ucx+verbs+rc+ud", when="+ucx+verbs")
    depends_on("rdma-core@35:", when="+verbs")
    depends_on("libfabric@1.9:", when="+ofi")
    depends_on("pmix", when="+pmix")
    depends_on("openblas", when="+blas")
    depends_on("fftw@3:", when="+fftw")
    depends_on("scotch", when="+scotch")
    depends_on("mpi", when="+mpi")

    def configure_args(self) -> List[str]:
        args = ["--without-criterion", "--without-python", "--without-scalapack"]
        # libam loads these at run time, from the directories that it is given here.
        for name, package in (("ucx", "ucx"), ("verbs", "rdma-core"), ("ofi", "libfabric"),
                              ("pmix", "pmix")):
            if self.spec.satisfies(f"+{name}"):
                args.append(f"--with-{name}={self.spec[package].prefix}")
            else:
                args.append(f"--without-{name}")
        for name in ("blas", "fftw", "scotch", "mpi"):
            args += self.with_or_without(name)
        if self.spec.satisfies("+mpi"):
            # Left to search, configure also takes any other MPI that is on PATH.
            mpi = self.spec["mpi"]
            ours, other = ("OPENMPI", "MPICH") if mpi.name == "openmpi" else ("MPICH", "OPENMPI")
            args += [f"{ours}_WRAPPER={mpi.mpicc}", f"{other}_WRAPPER=no"]
        return args
