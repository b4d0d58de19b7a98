//! How quickly the viewer's server answers, on the long trace that `recording` leaves.

use crate::shell::Shell;
use anyhow::Result;

/// Prints a row for the start, then for each width of the timeline, then the peak memory.
const SCRIPT: &str = r#"
    start=$(date +%s%N); coproc VIEW { exec elftrace view --no-open long; }; trap 'kill $VIEW_PID' EXIT
    read -r url <&${VIEW[0]}; echo "| Start, until it serves | $((($(date +%s%N) - start) / 1000000)) ms | |"
    get() { curl -sSf --noproxy '*' "$@"; }
    read -r from to lane < <(get "${url}about" | jq -r '"\(.start) \(.end) \(.threads[0] | "\(.[0]).0.\(.[4])")"')
    for width in $((to - from)) 100000000 1000000 10000; do
        left=$((from + (to - from - width) / 2))
        get -o /dev/null -w '%{time_total} %{size_download}\n' "${url}timeline?from=$left&to=$((left + width))&cells=1500&lanes=$lane" |
            awk -v width=$width '{ printf "| A timeline of %g ms, 1,500 pixels wide | %.1f ms | %.0f KB |\n", width / 1e6, $1 * 1e3, $2 / 1e3 }'
    done
    awk '/VmHWM/ { printf "| Peak memory | | %.0f MiB |\n", $2 / 1024 }' /proc/$VIEW_PID/status
"#;

pub fn print(shell: &Shell) -> Result<()> {
    print!("\n| `view`, on the longer trace | Time | Size |\n|---|--:|--:|\n{}", shell.run(SCRIPT)?);
    Ok(())
}
