import start from "./purser-ui.js";

start();
