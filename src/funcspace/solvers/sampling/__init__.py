"""Drawing random machines, and counting the functions that they compute.

- The questions: `distribution`, `entropy`, `log_probability` and `layers`. Rare labels go through
  `impossible`, then `rare` and `conditional`.
- `choice` picks a sampler (see `blocks`) for the distinct `patterns`: `networks` (on `plan`,
  `weights`, `fields`, `precision`, `scales` and `extremes`), `circuits` (on `gates`), `infinite`,
  or a user's own `models`.
- `counting` fills a `tally`, from which `statistics` makes estimates.
"""
