"""Shows how well the scores in scores.parquet separate b jets from light jets."""

import numpy as np
import pyarrow.parquet as pq

WIDTH = 25


def main() -> None:
    jets = pq.read_table("scores.parquet")["Jet"].combine_chunks().flatten()
    score = jets.field("p_b").to_numpy()
    is_b = jets.field("is_b").to_numpy(zero_copy_only=False)
    b, light = score[is_b], np.sort(score[~is_b])

    shares = [np.histogram(s, bins=10, range=(0, 1))[0] / len(s) for s in (light, b)]
    print(f"{'p_b':9} {'light jets':{WIDTH + 7}} b jets")
    for i, pair in enumerate(zip(*shares, strict=True)):
        bars = (f"{share:6.1%} {'#' * round(share * WIDTH):{WIDTH}}" for share in pair)
        print(f"{i / 10:.1f} - {(i + 1) / 10:.1f}", *bars)
    print(f"\nArea under the ROC curve: {np.searchsorted(light, b).mean() / len(light):.3f}")
    kept = np.mean(b > np.quantile(light, 0.99))
    print(f"A cut that passes 1% of light jets keeps {kept:.0%} of b jets.")


if __name__ == "__main__":
    main()
