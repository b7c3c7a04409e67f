# Checks that each folder of src/ and include/pagesnoop/ includes only the folders below it,
# and of those only the headers in include/.

BEGIN {
    may_use["base"] = ""
    may_use["model"] = "base"
    may_use["perf"] = "base"
    may_use["host"] = "base model"
    may_use["runtime"] = "base model host"
    may_use["pages"] = "base model host runtime"
    may_use["symbols"] = "base model"
    may_use["source"] = "base model perf"
    may_use["types"] = "base model symbols source"
    may_use["code"] = "base model host symbols source types"
    may_use["pipeline"] = may_use["code"] " perf runtime pages code"
    may_use["capture"] = may_use["pipeline"] " pipeline"
    may_use["perf_data"] = "base model perf source pipeline"
    may_use["store"] = "base model"
    may_use["query"] = "base model runtime"
    may_use["tally"] = "base model runtime query"
    may_use["diff"] = "base model query tally"
    may_use["advice"] = "base model runtime query"
    may_use["trial"] = "base model perf host runtime pages query advice"
    may_use["watch"] = "base model query advice"
    may_use["output"] = "base model runtime query tally diff advice trial watch"
    may_use["actions"] = may_use["capture"] " capture query tally advice trial watch"
    may_use["cli"] = may_use["actions"] " actions perf_data store diff output"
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
        complain("name the header from include/ or src/, not by a relative path")
    else if (!is_ours && $0 ~ /"/ && (used != folder || FILENAME ~ /^include/))
        complain(path " is private to the sources of " used "/")
    else if (is_ours && !index(" " folder " " may_use[folder] " ", " " used " "))
        complain(folder "/ may not use " used "/")
}

END { exit failed }
