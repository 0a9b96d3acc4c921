# gpu-check's table of speeds, from lines of MODEL|TEST|TIER|TOKENS/S|GB/S|TOPS.
# Variables: title, tier and old_tier (empty if there is none), and the GPU's bandwidth and tflops.

function ratio(a, b) { return a > 0 && b > 0 ? a / b : 0 }

function add_row(model, test, goal,    row) {
    row = model " | " test
    if (row in goals) return
    goals[row] = goal
    rows[++count] = row
}

function rate(row, on) { return (row, on) in rates ? rates[row, on] : 0 }

function figure(value) { return value > 0 ? sprintf("%.1f", value) : "not measured" }

function add_targets(    big) {
    big = "7b Q4_K_M"
    add_row(big, "decode", 540)
    add_row("1.5b Q4_K_M", "decode", 1550)
    add_row("0.5b Q4_K_M", "decode", 2500)
    add_row(big, "decode at depth 8192", 480)
    add_row(big, "prompt of 16", 5500)
    add_row(big, "prompt of 64", 10000)
    add_row(big, "prompt of 512", 21000)
    add_row(big, "prompt of 2048", 26000)
    add_row(big, "prompt of 8192", 24000)
    add_row(big, "decode, 16 streams", 5800)
    add_row(big, "decode, 64 streams", 10000)
    add_row("7b BF16", "decode", 190)
    add_row("7b BF16", "prompt of 2048", 28000)
    add_row(big ", 14 layers on 4 CPU threads", "prompt of 512", 2700)
    add_row(big ", 14 layers on 4 CPU threads", "decode", 0)
}

BEGIN {
    FS = "|"
    if (title == "Speed") add_targets()
}

{
    add_row($1, $2, 0)
    key = $1 " | " $2 SUBSEP $3
    rates[key] = $4 + 0
    shares[key] = $2 ~ /^decode/ ? sprintf("%.0f GB/s, %.0f%% of the copy", $5, 100 * ratio($5, bandwidth)) \
                                 : sprintf("%.1f TOP/s, %.0f%% of cuBLAS", $6, 100 * ratio($6, tflops))
}

END {
    print "\n## " title "\n\nIn tokens/s, of all streams together. The targets are set for an H100."
    printf "Copy: %s GB/s, read and written. cuBLAS in float16: %s TFLOP/s.\n\n", bandwidth, tflops
    printf "| Model | Test | Target | %s | |%s Against the GPU |\n", tier, old_tier ? " " old_tier " | Ratio |" : ""
    printf "|---|---|--:|--:|---|%s---|\n", old_tier ? "--:|--:|" : ""
    for (i = 1; i <= count; ++i) {
        row = rows[i]
        goal = goals[row]
        new = rate(row, tier)
        old = rate(row, old_tier)
        verdict = !goal || !new ? "" : new < goal ? "missed" : "met"
        printf "| %s | %s | %s | %s |", row, goal ? goal : "", figure(new), verdict
        if (old_tier) printf " %s | %s |", figure(old), ratio(new, old) ? sprintf("%.2fx", new / old) : ""
        printf " %s |\n", shares[row, tier]
    }
}
