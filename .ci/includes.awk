# Checks that each folder of src/ and include/pagesnoop/ includes only the folders below it.

BEGIN {
    may_use["base"] = ""
    may_use["model"] = "base"
    may_use["perf"] = "base"
    may_use["host"] = "base model"
    may_use["symbols"] = "base model"
    may_use["source"] = "base model perf"
    may_use["capture"] = "base model perf host symbols source"
    may_use["store"] = "base model"
    may_use["analysis"] = "base model"
    may_use["output"] = "base model analysis"
    may_use["cli"] = "base model perf host symbols source capture store analysis output"
}

function complain(message) {
    print FILENAME ":" FNR ": " message
    failed = 1
}

FNR == 1 {
    folder = FILENAME
    is_checked = sub(/^(src|include\/pagesnoop)\//, "", folder)
    sub(/\/.*/, "", folder)
    if (is_checked && !(folder in may_use))
        complain(folder "/ is not in the table of .ci/includes.awk")
}

is_checked && /^[ \t]*#[ \t]*include/ && match($0, /["<][^">]*/) {
    path = substr($0, RSTART + 1, RLENGTH - 1)
    used = path
    is_ours = sub(/^pagesnoop\//, "", used)
    sub(/\/.*/, "", used)
    if (path ~ /\.\.\//)
        complain("name the header from include/, not by a relative path")
    else if ((is_ours || used in may_use) && !index(" " folder " " may_use[folder] " ", " " used " "))
        complain(folder "/ may not use " used "/")
}

END { exit failed }
