//! Internal to Muleteer: worktrees, scratch copies and changed files
