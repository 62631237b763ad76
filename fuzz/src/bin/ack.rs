#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| ackwise_fuzz::ack(data));
