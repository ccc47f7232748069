"""Builds a wheel whose one script becomes the program in $DOUBLE. It fails if the build can see a secret."""
import os
import shlex
import zipfile


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    assert not any("job-secret" in value for value in os.environ.values())
    name = "harbor-0.22.0-py3-none-any.whl"
    script = zipfile.ZipInfo("harbor-0.22.0.data/scripts/harbor")
    script.external_attr = 0o100755 << 16
    program = shlex.quote(os.environ["DOUBLE"])
    metadata = "Metadata-Version: 2.1\nName: harbor\nVersion: 0.22.0\nProvides-Extra: hf-sandbox\n"
    with zipfile.ZipFile(os.path.join(wheel_directory, name), "w") as wheel:
        wheel.writestr(script, f'#!/bin/sh\nexec {program} "$@"\n')
        wheel.writestr("harbor-0.22.0.dist-info/METADATA", metadata)
        wheel.writestr("harbor-0.22.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("harbor-0.22.0.dist-info/RECORD", "")
    return name
