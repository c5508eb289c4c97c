// Once a live answer has ended, the stored page has its runs and cost, and no Stop button.

let leaving = false;
// Stopping ends the answer before its own response arrives, and a reload would cancel that.
addEventListener("submit", () => (leaving = true));
addEventListener("chat-stream:end", () => leaving || location.reload());
