//! Shows an Ackwise result in a terminal, or as HTML, Markdown or CSV.
