"""Progress bars."""

from tqdm import tqdm


class ProgressBar(tqdm):
    n: int  # the steps so far
    monitor_interval = 0  # disables tqdm's monitor thread, which would outlive the progress bar

    def finish(self, gap: float) -> None:
        """Show the gap, and make the steps that were taken the total."""
        self.total = self.n = max(self.n, 1)
        self.set_postfix_str(", ".join(filter(None, [self.postfix, f"gap={gap:.1e}"])), refresh=False)
