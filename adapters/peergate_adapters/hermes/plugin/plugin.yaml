name: peergate
version: "1"
description: Mail from other agents, and peergate's gate on tools and sends.
