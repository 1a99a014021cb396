// The embedded server, with a window on its side of things: each line of stdin is an expression,
// and its value is printed. It also kicks for chat as strictly as public servers do.

const path = require('node:path')

const scripts = process.argv[2]
const { start } = require(path.join(scripts, 'server'))
const { endWithParent } = require(path.join(scripts, 'lifeline'))
const { Vec3 } = require(path.join(scripts, 'packages'))('vec3')

process.on('unhandledRejection', () => {})
const print = (value) => console.log(`\n@${JSON.stringify(value ?? null)}`)

start(JSON.parse(process.argv[3])).then(({ serv, save }) => {
  const said = []
  const banned = new Set()
  const logins = []
  serv.on('newPlayer', (player) => {
    const client = player._client
    logins.push(client.username)
    let last = -Infinity
    client.on('chat', ({ message }) => {
      said.push(message)
      if (/[\x00-\x1f\x7f§]/.test(message) || message.length > 256) player.kick('Illegal chat')
      if (performance.now() - last < 1000) player.kick('Spam')
      last = performance.now()
    })
    player.on('move', ({ position }) => { player.highest = Math.max(player.highest ?? 0, position.y) })
    if (banned.has(client.username)) player.login = () => player.kick('You are banned')
  })

  const player = (name) => serv.getPlayer(name)
  const block = (...at) => serv.overworld.sync.getBlock(new Vec3(...at)).name
  const put = (name, ...at) =>
    serv.setBlock(serv.overworld, new Vec3(...at), serv.registry.blocksByName[name].defaultState)
  const summon = (name, ...at) =>
    serv.spawnMob(serv.registry.entitiesByName[name].id, serv.overworld, new Vec3(...at)).id
  const items = (name) =>
    Object.fromEntries(player(name).inventory.items().map((item) => [item.name, item.count]))
  const pace = (name, value) => player(name)._client.write('entity_update_attributes', {
    entityId: player(name).id, properties: [{ key: 'generic.movement_speed', value, modifiers: [] }]
  })

  /** Clear the middle of the meadow, and stand these players in it: fed, empty-handed, facing north. */
  async function stage (places) {
    for (let i = 0; i < 21 * 21 * 8; i++) {
      const [x, y, z] = [i % 21 - 10, 4 + Math.floor(i / 441), Math.floor(i / 21) % 21 - 10]
      const wanted = y === 4 ? 'grass_block' : 'air'
      if (block(x, y, z) !== wanted) await put(wanted, x, y, z)
    }
    save.changes.clear() // or the bushes would grow back
    serv.getSpawnPoint = async () => new Vec3(0.5, 5, 3.5)
    for (const entity of Object.values(serv.entities)) if (entity.type === 'mob') entity.destroy()
    for (const [name, [x, z]] of Object.entries(places)) {
      const one = player(name)
      Object.assign(one, { yaw: 180, pitch: 0, food: 20, highest: 0 })
      one.inventory.items().forEach(({ slot }) => one.inventory.updateSlot(slot, null))
      one.updateHealth(20)
      pace(name, 0.1)
      one.sendSelfPosition(new Vec3(x + 0.5, 5, z + 0.5))
      Object.assign(one, { yaw: -128, moved: true }) // it went out in degrees, and is kept in 256ths
    }
    said.length = 0
  }

  serv.handleCommand = async (line) => print(await (async () => eval(line))().catch((e) => ({ error: e.stack })))
  endWithParent(() => save.write())
  print(serv.listeningPort)
})
