// Preloaded into a server under test, whose last argument is the test's address.
// It keeps the server on loopback, reports its port and each call that it aborts,
// and kills it on request.
const net = require("net");

const [host, port] = process.argv.pop().split(":");
const leash = net.connect(port, host).unref();
leash.on("error", () => {});
leash.on("data", () => process.kill(process.pid, "SIGKILL"));

const listen = net.Server.prototype.listen;
net.Server.prototype.listen = function (wanted, ready) {
  this.once("listening", () => leash.write(`${this.address().port}\n`));
  return listen.call(this, wanted, host, ready);
};

const abort = AbortController.prototype.abort;
AbortController.prototype.abort = function (reason) {
  leash.write(`aborted: ${reason}\n`);
  return abort.call(this, reason);
};
