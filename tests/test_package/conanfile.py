"""Builds and runs the mailbox examples against the package."""

from typing import Any

from conan import ConanFile  # type: ignore[import-not-found]
from conan.tools.build import can_run  # type: ignore[import-not-found]
from conan.tools.cmake import CMake, cmake_layout  # type: ignore[import-not-found]


class Consumer(ConanFile):  # type: ignore[misc]
    settings: Any = "os", "arch", "compiler", "build_type"
    generators = "CMakeDeps", "CMakeToolchain"

    def requirements(self) -> None:
        self.requires(self.tested_reference_str)

    def layout(self) -> None:
        cmake_layout(self)

    def build(self) -> None:
        cmake = CMake(self)
        cmake.configure()
        cmake.build()

    def test(self) -> None:
        if can_run(self):
            self.run(f"ctest --output-on-failure --no-tests=error -C {self.settings.build_type}", env="conanrun")
