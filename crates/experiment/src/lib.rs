//! Ackwise scenarios, fates, recording, results and statistics.
