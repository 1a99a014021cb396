// A plugin that mends flying-squid 1.12.0 where it departs from the protocol.

const LOGIN = 2
const TRACKING_TICKS = 3
const TRACKING_RANGE = 48
const MOVES = new Set(['rel_entity_move', 'entity_teleport', 'entity_look', 'entity_head_rotation'])

exports.server = function (serv) {
  serv.handleCommand = () => {} // its console reads stdin, and /ban and /pardon call out

  // To a client of another version it says nothing, and it leaves the connection open.
  serv._server.on('connection', (client) => {
    const [accept] = client.listeners('set_protocol')
    client.removeAllListeners('set_protocol').once('set_protocol', (hello) => {
      const { version, minecraftVersion } = serv.registry.version
      if (hello.nextState !== LOGIN || hello.protocolVersion === version) return accept(hello)
      client.state = 'login'
      client.removeAllListeners('login_start').end(`This server runs ${minecraftVersion}`)
    })
  })

  // It tells everyone of every step of every player, which costs the square of their number.
  serv.on('tick', (_, count) => {
    if (count % TRACKING_TICKS) return
    for (const { _client: { socket } } of serv.players) {
      socket.cork() // so that a round is one write to each
      setImmediate(() => socket.uncork())
    }
    for (const player of serv.players.filter(({ moved }) => moved)) {
      const { id: entityId, position: { x, y, z }, yaw, pitch, onGround } = player
      const clients = player.getOtherPlayers()
        .filter((other) => other.nearbyEntities.includes(player))
        .map((other) => other._client)
      serv._server.writeToClients(clients, 'entity_teleport', { entityId, x, y, z, yaw, pitch, onGround })
      if (player.headYaw !== yaw) {
        serv._server.writeToClients(clients, 'entity_head_rotation', { entityId, headYaw: yaw })
      }
      Object.assign(player, { moved: false, headYaw: yaw })
    }
  })
}

exports.player = function (player, serv) {
  const client = player._client
  player.viewDistance = TRACKING_RANGE

  player.on('asap', () => {
    // It lets one name in twice.
    serv.getPlayer(client.username)?.kick('You logged in from another location')

    // It sends the list of players to everyone but the newcomer, which then ignores their bodies.
    const writeOthers = player._writeOthers
    player._writeOthers = (name, fields) => {
      if (name === 'player_info' && fields.action === 'add_player') client.write(name, fields)
      writeOthers(name, fields)
    }

    const writeOthersNearby = player._writeOthersNearby
    player._writeOthersNearby = (name, fields) => {
      if (MOVES.has(name)) player.moved = true
      else writeOthersNearby(name, fields)
    }
  })

  // It waits for an `actionId` of 0, which arrives by name, and it sends no chunks afterwards.
  client.on('client_command', async ({ actionId }) => {
    if (actionId !== 'perform_respawn' || player.health > 0) return
    player.position = await serv.getSpawnPoint()
    player._sendRespawn()
    player.loadedChunks = {}
    client.write('update_view_position', { chunkX: player.position.x >> 4, chunkZ: player.position.z >> 4 })
    await player.worldSendInitialChunks()
    player.sendSelfPosition()
    for (const other of player.nearbyPlayers()) other.despawnEntities([player])
    player.nearbyEntities = []
    player.updateAndSpawn()
    player.food = 20
    player.updateHealth(20)
    await player.worldSendRestOfChunks()
  })

  // Anyone may /kill anyone, operator or not.
  player.on('command_cancel', (_, cancel) => cancel())

  // It takes & for a colour code, and drops the letter after it.
  player.on('chat_cancel', ({ message }, cancel) => {
    cancel()
    serv.broadcast({ translate: 'chat.type.text', with: [{ text: player.username }, { text: message }] })
  })
}
