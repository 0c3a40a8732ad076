/** How Muleteer is started. `muleteer install pi` puts the program's own path here. */
export const PROGRAM = "muleteer";
