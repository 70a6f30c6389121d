#!/usr/bin/env bash
# Compiles the Flink contender against the Flink in FLINK_HOME, and writes PROGRAM, which starts it.
set -euo pipefail

usage="usage: build.sh FLINK_HOME PROGRAM"
lib=${1:?$usage}/lib
program=${2:?$usage}
classes=$(realpath "$program.classes")

classpath=$classes$(printf ':%s' "$lib"/flink-dist-*.jar "$lib"/log4j-{api,core,slf4j-impl}-*.jar)
javac -encoding UTF-8 -proc:none -nowarn -cp "$classpath" -d "$classes" "$(dirname "$0")"/*.java

# G1 is what a JVM picks on a server, and it must be asked for where there are few cores.
cat >"$program" <<END
#!/usr/bin/env bash
exec java -Xms1g -Xmx1g -XX:+UseG1GC -XX:+AlwaysPreTouch -Dlog4j2.level=OFF \\
  --add-opens java.base/java.lang=ALL-UNNAMED --add-opens java.base/java.util=ALL-UNNAMED \\
  -cp ${classpath@Q} Main "\$@"
END
chmod +x "$program"
