#!lua flags=allow-oom
-- Drops a stream's oldest entries, if the writer still holds the lease. KEYS: lease, stream. ARGV: token, first id kept.
if redis.call('GET', KEYS[1]) ~= ARGV[1] then
  return redis.error_reply('FENCED the lease was lost')
end
return redis.call('XTRIM', KEYS[2], 'MINID', ARGV[2])
