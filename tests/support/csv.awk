# awk -f csv.awk -- FILE COLUMN [KEY=VALUE | KEY~REGEX]...
# Prints COLUMN's cell in each row of a CSV file that meets every condition.

function split_row(line, cells,    count, cell) {
    if (line !~ /"/)
        return split(line, cells, ",")
    line = line ","
    while (match(line, /^("([^"]|"")*"|[^,"]*),/)) {
        cell = substr(line, 1, RLENGTH - 1)
        line = substr(line, RLENGTH + 1)
        if (cell ~ /^"/) {
            cell = substr(cell, 2, length(cell) - 2)
            gsub(/""/, "\"", cell)
        }
        cells[++count] = cell
    }
    return count
}

function position_of(name) {
    if (name in position)
        return position[name]
    print "no column '" name "' in " FILENAME ": " $0 >"/dev/stderr"
    exit 1
}

BEGIN {
    column = ARGV[2]
    for (i = 3; i < ARGC; i++) {
        match(ARGV[i], /[=~]/)
        key[i] = substr(ARGV[i], 1, RSTART - 1)
        is_regex[i] = substr(ARGV[i], RSTART, 1) == "~"
        value[i] = substr(ARGV[i], RSTART + 1)
    }
    ARGC = 2
}

NR == 1 {
    for (i = split_row($0, row); i > 0; i--)
        position[row[i]] = i
    column = position_of(column)
    for (i in key)
        key[i] = position_of(key[i])
    next
}

{
    split_row($0, row)
    for (i in key)
        if (is_regex[i] ? row[key[i]] !~ value[i] : row[key[i]] "" != value[i])
            next
    print row[column]
}

END {
    if (NR == 0) {
        print "no header in " ARGV[1] >"/dev/stderr"
        exit 1
    }
}
