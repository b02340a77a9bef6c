-- A reason without what says only where it happened: the frames of a traceback, and whatever a Python program printed before one.
create function sluice.error_text(reason text) returns text
language plpgsql immutable strict cost 1000 as $$
declare
    frames constant text := '(?:' || concat_ws('|',
        -- The line in which a long text was cut, and Python.
        '(?:\u2026[^\n]*(?=\n)|\n +File "[^\n]*)(?:\n {4}[^\n]*)*',
        '\s*Traceback \(most recent call last\):|\n +\[Previous line repeated[^\n]*|\n+(?:During handling of the|The) above exception[^\n]*\n',
        -- Java, .NET and Node.js; Ruby; PHP; Go.
        '\n[ \t]+(?:at |\.\.\. \d+ )[^\n]*', '\n[ \t]+from [^\n]*:\d+:in [^\n]*', '\n#\d+ [^\n]*', '\n+goroutine \d+ \[.*') || ')+';
    before integer := strpos(reason, E'\nTraceback (most recent call last):');
begin
    if strpos(reason, E'\n') = 0 then
        return reason;
    elsif before > 0 and left(reason, before) !~ 'Traceback \(|\u2026' then
        reason := coalesce(substring(reason from '^[^\n]*?exit status \d+:'), split_part(reason, E'\n', 1)) || substr(reason, before);
    end if;
    return regexp_replace(regexp_replace(replace(reason, E'\r', ''), frames, E'\n...', 'g'), '(\s+\.\.\.)*\s*$', '');
end $$;

-- The same on one line. A long one keeps both its ends.
create function sluice.error_line(reason text) returns text
language plpgsql immutable strict cost 1000 as $$
begin
    if strpos(reason, E'\n') > 0 then
        reason := regexp_replace(sluice.error_text(reason), '\s+', ' ', 'g');
    end if;
    return case when length(reason) > 400 then left(reason, 200) || ' ... ' || right(reason, 195) else reason end;
end $$;

-- A digest that is the same for reasons which differ only in ids, amounts, times, addresses and the names of files.
-- Every line of the error counts, once. So do the worker's name, and a number that is an error's code.
-- It is stored in sluice.fault, so a change to it parts the faults that are there from later ones.
create function sluice.error_kind(reason text) returns text
language plpgsql immutable strict cost 1000 as $$
declare
    suffix constant text := '\.(?:(?!com|net|org|gov|edu|dev|app)[a-z][a-z\d]{2}|(?:xls|doc|ppt)[xm]|(?:nd|geo)?jsonl?|jpeg|tiff|html|yaml|web[pm]|heic|avro|parquet|gz|md|7z)';
    files  constant text := concat_ws('|',
        '''[^''\n]*' || suffix || '''', '"[^"\n]*' || suffix || '"',
        '(?:(?<![\w:/])/[^:"\n]*|[^\s"(=]+)' || suffix || '(?![\w(]|\.\w)',
        '(?<![\w:/])(?:[.~]*/|[a-z]:\\|(?:s3|gs|file)://)[^\s:''"]+');
    codes  constant text := concat_ws('|',
        '\m(?:status|code|errno|sqlstate)\W{1,3}\d\w{0,4}\M',
        '\m(?:error|err|msg|reply|(?:smtp|mysql|mariadb|http)[a-z]*)\W{1,3}\d{3,5}\M(?![.-]\d)',
        '\m(?:errored|failed|said|answered|returned|responded|response|got|with|upstream|server|provider|api)\W{1,3}[45]\d\d\M',
        ': [45]\d\d(?=[ -][a-z45])', '\(\d{3,5}(?=, b?[''"])', '\m(?:ora|pls|tns)-\d{5}\M', '\m[45]\.\d\.\d{1,3}(?= )');
    plain  text := sluice.error_text(reason);
begin
    if length(plain) > 8000 then
        plain := left(plain, 4000) || right(plain, 4000);
    end if;
    plain := regexp_replace(plain, files || '|[\w.+-]+@[\w.-]+|\)=\([^\n]*\)', '', 'gi');
    plain := regexp_replace(plain, '(worker "[^"]*"|' || codes || ')|[\w-]*\d[\w.-]*', '\1', 'gi');
    return left(md5(array_to_string(array(
        select distinct btrim(l, E' \t') collate "C" from string_to_table(plain, E'\n') l where l <> '...' order by 1), E'\n')), 16);
end $$;

-- Rule 14. Progress forgives a job's errors, so one that keeps a new checkpoint and errs in every attempt never faults.
-- Its attempts give it away, counted since it was last suspended, or else without those that found no worker.
create function sluice.keeps_erring(errors integer, attempts integer, misses integer, yielded integer) returns boolean
language sql immutable parallel safe
return errors >= 5 or errors > 0 and attempts - greatest(misses, yielded) >= 20;
