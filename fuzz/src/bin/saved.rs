#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| ackwise_fuzz::saved(data));
libfuzzer_sys::fuzz_mutator!(|buffer: &mut [u8], size: usize, most: usize, seed: u32| {
    ackwise_fuzz::mutate_json(buffer, size, most, seed)
        .unwrap_or_else(|| libfuzzer_sys::fuzzer_mutate(buffer, size, most))
});
