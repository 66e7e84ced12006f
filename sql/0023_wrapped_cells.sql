-- The first release kept a cell ="000123" as it was written, where it is now read as 000123.
-- Its files, which have no digests yet, are marked, so that their records are still known when they come again.
UPDATE ftran.file_request SET layout = jsonb_set(layout, '{dialect,formulas}', '"kept"')
 WHERE compared_by IS NULL AND layout -> 'dialect' ? 'delimiter';
