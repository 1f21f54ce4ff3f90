//! Promotion, rolling back and drift.
