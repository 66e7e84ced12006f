-- A large file is indexed whole when it is first sampled, so those that are kept are sampled anew.
UPDATE ftran.file_request SET sampled = NULL, sample_no = NULL
 WHERE sample_no IS NOT NULL AND purged_at IS NULL AND total > 2048;
