//! Choices that a seed fixes, in any version of any library.

use std::time::Duration;

use sha2::{Digest, Sha256};

pub struct Dice([u8; 32]);

impl Dice {
    pub fn new(seed: usize, purpose: &str) -> Self {
        Self(Sha256::digest(format!("{seed} {purpose}")).into())
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = Sha256::digest(self.0).into();
        usize::from(u16::from_le_bytes([self.0[0], self.0[1]])) % bound
    }

    pub fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }

    pub fn pick<T: Clone>(&mut self, from: &[T]) -> T {
        from[self.below(from.len())].clone()
    }

    /// Less than a second.
    pub fn moment(&mut self) -> Duration {
        Duration::from_millis(self.below(800) as u64)
    }

    /// From one shuffled deck after another, so that even a short campaign has every card.
    pub fn deal<T: Clone>(&mut self, cards: &[T], count: usize) -> Vec<T> {
        let mut deck = Vec::new();
        let draw = |_| {
            if deck.is_empty() {
                deck = cards.to_vec();
            }
            deck.swap_remove(self.below(deck.len()))
        };
        (0..count).map(draw).collect()
    }
}
