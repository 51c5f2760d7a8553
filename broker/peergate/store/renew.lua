#!lua flags=allow-oom
-- Extends a tenant's lease, or ends it when the time is 0. KEYS: lease. ARGV: token, lease time in ms.
if redis.call('GET', KEYS[1]) ~= ARGV[1] then
  return redis.error_reply('FENCED the lease was lost')
end
return redis.call('PEXPIRE', KEYS[1], ARGV[2])
