#!/usr/bin/env bash
# Compiles the Flink contenders against the Flink in FLINK_HOME, and writes PROGRAM, which starts one.
set -euo pipefail

usage="usage: build.sh FLINK_HOME PROGRAM MAIN_CLASS [JVM_OPTION...]"
lib=${1:?$usage}/lib
program=${2:?$usage}
main=${3:?$usage}
options=("${@:4}" "-Dprogram.folder=$(realpath "$(dirname "$program")")")
classes=$(realpath "$program.classes")
here=$(dirname "$0")

classpath=$classes$(printf ':%s' "$lib"/flink-dist-*.jar "$lib"/log4j-{api,core,slf4j-impl}-*.jar)
javac -encoding UTF-8 -proc:none -nowarn -cp "$classpath" -d "$classes" "$here"/*.java "$here"/*/*.java

cat >"$program" <<END
#!/usr/bin/env bash
exec java ${options[*]@Q} -Dlog4j2.level=OFF \\
  --add-opens java.base/java.lang=ALL-UNNAMED --add-opens java.base/java.util=ALL-UNNAMED \\
  -cp ${classpath@Q} $main "\$@"
END
chmod +x "$program"
