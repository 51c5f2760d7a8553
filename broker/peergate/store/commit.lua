#!lua
-- Applies one batch of writes, if the writer still holds the tenant's lease. It knows no policy.
-- KEYS: lease, head. ARGV: token, commit number, number of commands, their lengths, their words.
-- One of the commands stores the commit number.
-- Redis does not roll back a script that fails half-way, so every check comes before the first write.
if redis.call('GET', KEYS[1]) ~= ARGV[1] then
  return redis.error_reply('FENCED the lease was lost')
end
local last, number = tonumber(redis.call('HGET', KEYS[2], 'commit') or '0'), tonumber(ARGV[2])
if last == number then
  -- A repeat still writes, or the WAIT that follows it would have nothing to wait for.
  redis.call('HSET', KEYS[2], 'commit', ARGV[2])
  return 0
end
if last ~= number - 1 then
  return redis.error_reply('FENCED Redis has lost earlier commits')
end
local call, words, at = redis.call, ARGV, 4 + ARGV[3]
for place = 4, at - 1 do
  local after = at + words[place]
  call(unpack(words, at, after - 1))
  at = after
end
return 1
