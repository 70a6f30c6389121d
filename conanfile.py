"""corepost for Conan 2. Building it needs cargo on PATH."""

import re
from pathlib import Path
from typing import Any

from conan import ConanFile  # type: ignore[import-not-found]
from conan.tools.cmake import CMake, CMakeToolchain, cmake_layout  # type: ignore[import-not-found]
from conan.tools.files import copy, rm, rmdir  # type: ignore[import-not-found]

STATIC = ["libcorepost.a", "*corepost-static.*"]
SHARED = ["*.so*", "*.dylib", "*.dll*", "corepost.lib"]


class Corepost(ConanFile):  # type: ignore[misc]
    name = "corepost"
    description = "Apache Flink's task thread model: a lock-free mailbox, pinned tasks and operator chains"
    license = "MIT OR Apache-2.0"
    package_type = "library"
    languages = "C"
    # Conan puts objects of its own in the place of these two.
    settings: Any = "os", "arch", "compiler", "build_type"
    options: Any = {"shared": [True, False]}
    default_options = {"shared": False}
    no_copy_source = True
    test_package_folder = "tests/test_package"
    exports = "packaging/system-libs.txt"
    # Cargo reads the manifest of each member of the workspace, and looks for its sources.
    exports_sources = (
        "CMakeLists.txt", "Cargo.lock", "LICENSE-*", "include/*", "packaging/*", "*Cargo.toml", "*.rs",
        "!build/*", "!target/*", "!*/target/*",
    )

    def set_version(self) -> None:
        manifest = Path(self.recipe_folder, "Cargo.toml").read_text(encoding="utf-8")
        self.version = re.findall(r'^version = "(.*)"', manifest, re.M)[0]

    def layout(self) -> None:
        cmake_layout(self)

    def generate(self) -> None:
        CMakeToolchain(self).generate()

    def build(self) -> None:
        cmake = CMake(self)
        cmake.configure()
        cmake.build()

    def package(self) -> None:
        CMake(self).install()
        copy(self, "LICENSE-*", self.source_folder, Path(self.package_folder, "licenses"))
        # Conan writes its own descriptions of the package.
        for folder in "lib/cmake", "lib/pkgconfig", "share":
            rmdir(self, Path(self.package_folder, folder))
        for pattern in STATIC if self.options.shared else SHARED:
            rm(self, pattern, self.package_folder, recursive=True)

    def package_info(self) -> None:
        self.cpp_info.set_property("cmake_config_version_compat", "AnyNewerVersion")
        self.cpp_info.libs = ["corepost" if self.options.shared else "corepost-static"]
        if not self.options.shared:
            self.cpp_info.system_libs = self._system_libs()

    def _system_libs(self) -> list[str]:
        if self.settings.os != "Windows":
            system = str(self.settings.os).lower()
        else:
            system = "msvc" if self.settings.get_safe("compiler.runtime") else "mingw"
        lines = Path(self.recipe_folder, "packaging/system-libs.txt").read_text().splitlines()
        return next(re.findall(r" -l(\S+)", line) for line in lines if line.startswith(system))
