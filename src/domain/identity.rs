//! A person, as the settings name people.

#[derive(Debug, Clone, PartialEq)]
pub struct Identity {
    /// In lower case, since GitHub's logins ignore case.
    pub login: String,
    /// Of the teams that the settings name, those that the person is in: `@org/team`, in lower case.
    pub teams: Vec<String>,
}

impl Identity {
    pub fn new(login: &str) -> Self {
        Self { login: login.to_lowercase(), teams: Vec::new() }
    }

    pub fn is_among(&self, people: &[String]) -> bool {
        self.listed_as(people).is_some()
    }

    /// The entry of `people` that stands for this person: their own name, or else a team's.
    pub fn listed_as(&self, people: &[String]) -> Option<&str> {
        let names = std::iter::once(&self.login).chain(&self.teams);
        names.map(String::as_str).find(|name| people.iter().any(|person| person.to_lowercase() == *name))
    }
}

/// The organisation and the team of `@org/team`.
pub fn team(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix('@')?.split_once('/').filter(|(org, team)| is_login(org) && is_login(team))
}

/// Looser than GitHub's own rule, since `plangate up` takes a local user's name. Safe in a URL's path.
pub fn is_login(name: &str) -> bool {
    !name.trim_matches('.').is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}
