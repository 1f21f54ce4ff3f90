//! A person, as the settings name people.

#[derive(Debug, Clone, PartialEq)]
pub struct Identity {
    /// In lower case, since GitHub's logins ignore case.
    pub login: String,
}

impl Identity {
    pub fn new(login: &str) -> Self {
        Self { login: login.to_lowercase() }
    }

    pub fn is_among(&self, people: &[String]) -> bool {
        people.iter().any(|person| person.to_lowercase() == self.login)
    }
}
