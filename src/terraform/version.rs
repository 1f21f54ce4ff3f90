//! Version numbers and constraints, as Terraform reads them. The `semver` crate gives `~` and a bare number other
//! meanings.

/// Without any pre-release part, which Terraform leaves out of its own version too.
#[derive(Debug, Clone, Copy)]
pub struct Version {
    pub numbers: [u64; 3],
    /// How many of them were written.
    written: usize,
}

impl Version {
    pub fn parse(text: &str) -> Option<Self> {
        let core = text.strip_prefix('v').unwrap_or(text).split(['-', '+']).next()?;
        let parts: Vec<u64> = core.split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?;
        let mut numbers = [0; 3];
        numbers.get_mut(..parts.len())?.copy_from_slice(&parts);
        Some(Self { numbers, written: parts.len() })
    }

    pub fn is_complete(self) -> bool {
        self.written == 3
    }

    /// `1.5.7` begins with `1.5`.
    pub fn begins_with(self, start: Self) -> bool {
        self.numbers.starts_with(&start.numbers[..start.written])
    }

    /// None if the constraint cannot be read.
    pub fn meets(self, constraint: &str) -> Option<bool> {
        constraint.split(',').try_fold(true, |all, clause| Some(self.meets_clause(clause.trim())? && all))
    }

    fn meets_clause(self, clause: &str) -> Option<bool> {
        let number = clause.trim_start_matches(['=', '!', '<', '>', '~']);
        let bound = Self::parse(number.trim())?;
        let order = self.numbers.cmp(&bound.numbers);
        Some(match &clause[..clause.len() - number.len()] {
            "" | "=" => order.is_eq(),
            "!=" => order.is_ne(),
            ">" => order.is_gt(),
            ">=" => order.is_ge(),
            "<" => order.is_lt(),
            "<=" => order.is_le(),
            "~>" => order.is_ge() && self.numbers.starts_with(&bound.numbers[..bound.written - 1]),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn constraints_are_read_as_terraform_reads_them() {
        let version = super::Version::parse("v1.15.5-rc1").unwrap();
        for met in ["1.15.5", "= v1.15.5", ">= 1.15, <1.16", "~> 1.9", "~>1.15.0", "~> 1", "!= 1.15.4", "> 1.15"] {
            assert_eq!(version.meets(met), Some(true), "{met}");
        }
        for unmet in ["1.15", "~> 1.14.0", "~> 1.16", "~> 0.15", ">= 1, != 1.15.5", "<= 1.15"] {
            assert_eq!(version.meets(unmet), Some(false), "{unmet}");
        }
        for unreadable in ["", "=> 1", "1.x", "1.2.3.4"] {
            assert_eq!(version.meets(unreadable), None, "{unreadable}");
        }
    }
}
