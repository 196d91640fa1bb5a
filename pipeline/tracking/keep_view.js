// Runs before MLflow's own code, and writes what that code reads from the browser's storage.
(() => {
  const stored = (key) => JSON.parse(localStorage.getItem(key)) ?? {};
  const store = (key, value) => localStorage.setItem(key, JSON.stringify(value));

  store("mlflow.workflowType_v1", "machine_learning"); // else a run's page opens in GenAI mode
  store("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", true); // else the Assistant opens beside the charts

  const opened = location.hash.match(/^#\/experiments\/(\d+)(\/runs)?(\?|$)/)?.[1];
  const asked = new URLSearchParams(location.search).get("view"); // in the links that `gdsweep ui` prints
  history.replaceState(null, "", location.pathname + location.hash); // a reload asks for no view

  const request = new XMLHttpRequest();
  request.open("POST", "ajax-api/gdsweep/views" + (opened ? `?experiment=${opened}` : ""), false); // MLflow must wait
  request.send();
  const answer = JSON.parse(request.responseText);

  for (const [id, tags] of Object.entries(answer.tags)) {
    const mlflowsKey = `MLflowLocalStorage-1.1-ExperimentPage-["${id}"]-ReactComponentState`;
    const ourKey = `gdsweep.view.${id}`;
    const earlier = stored(ourKey);
    const isAsked = asked && id === opened;
    const afresh = isAsked || earlier.store !== answer.store; // one port serves many stores in turn
    const name = isAsked ? asked : afresh ? "gdsweep" : earlier.name;
    const tag = tags[`mlflow.sharedViewState.${name}`];
    if (!tag) continue;

    // The user's own changes stay, but for the parts of the view that a launch has changed.
    const view = JSON.parse(tag);
    const state = afresh ? {} : stored(mlflowsKey);
    for (const [part, value] of Object.entries(view)) {
      if (afresh || JSON.stringify(value) !== JSON.stringify(earlier.view[part])) state[part] = value;
    }
    store(mlflowsKey, state);
    store(ourKey, { store: answer.store, name, view });
  }
})();
