# Reads the logger's lines and then its summary. Each thread's lines must be in order, and all
# 100,000 must be either there or counted as dropped.
$1 == "thread" {
    if ($2 in last && $4 <= last[$2]) out_of_order = 1
    last[$2] = $4
    lines++
}
$3 == "written," { adds_up = $1 == lines && $1 + $4 == 100000 }
END { exit !(lines > 0 && adds_up && !out_of_order) }
