- id: plangate-check
  name: plangate check
  description: Check that every Azure name begins with the prefix.
  entry: plangate check
  language: rust
  files: '\.(tf|tofu|tfvars)(\.json)?$|(^|/)plangate(\.toml|-baseline\.json)$'
  pass_filenames: false
- id: plangate-check-installed
  name: plangate check
  description: The same, with the plangate that is on PATH.
  entry: plangate check
  language: system
  files: '\.(tf|tofu|tfvars)(\.json)?$|(^|/)plangate(\.toml|-baseline\.json)$'
  pass_filenames: false
